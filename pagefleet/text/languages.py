"""A text's main language, from its script or its commonest words.

The libraries that do this need NumPy, a compiler or a large model, and the Lambda bundle has none of those.
"""

import re
import unicodedata
from collections import Counter
from itertools import permutations

_COMMON_WORDS = {
    "en": "the of and to in is that it was for with as on by this be are not from at or his had have which he she you",
    "fr": "le la les de des du et un une est que qui dans pour pas en il au sur ce se ne par plus avec elle je à",
    "de": "der die das und ist nicht von zu den dem mit ein eine auf für sich des im auch es in bei aus nach am",
    "es": "el la los las de del y que en un una es por con para no se su al lo como más pero sus le a ha",
    "it": "il la le gli di del della e che in un una è per con non si da al lo come più ma mi a i nel sono",
    "pt": "o a os as de do da dos das e que em um uma é por com para não se ao no na como mais mas foi",
    "ca": "el la els les de del i que en un una és per amb no es al als com més però dels aquest a va",
    "ro": "și şi de la în cu pe un o este nu că din pentru care se al mai sau sunt a fost prin",
    "la": "et in est non ad cum ut quod qui quae sed ex de per si ab enim esse sunt autem vel hoc etiam",
    "nl": "de het een en van in is dat op te niet met voor zijn aan er ook als bij door naar wordt die",
    "sv": "och att det som en på är av för med till den har inte om ett i var jag från eller",
    "da": "og at det som en på er af for med til den har ikke om et i var jeg fra eller blev efter sig",
    "no": "og at det som en på er av for med til den har ikke om et i var jeg fra eller ble etter seg å",
    "fi": "ja on ei että se oli hän ovat mutta kun tai myös joka sen kuin ole niin mukaan sekä",
    "pl": "i w na z się nie do że to jest o jak po ale od przez dla oraz są który a",
    "cs": "a v na se je že s z do to o pro ale jako by jsou od po který není také nebo ve",
    "hu": "a az és hogy nem is egy meg van volt de csak már vagy mint ez azt kell szerint",
    "tr": "ve bir bu için ile de da olarak çok daha olan gibi en ne kadar sonra her veya",
    "id": "yang dan di ini itu dengan untuk dari tidak dalam akan pada adalah ke oleh juga atau",
    "vi": "và của là có trong không được cho các một những với người này để đã khi",
    "ru": "и в не на что с он как это по но из к я от за для его был она или",
    "uk": "і в не на що з він як це по але із до я від за для його був та або у",
    "bg": "и в не на че с той като това по но от да се е за са ще или",
    "ar": "في من على إلى أن عن مع هذا التي الذي ما لا هذه كان",
    "fa": "و در به از که این را با است برای آن یک می شده",
    "hi": "के में की है और से को का पर यह हैं ने लिए नहीं",
}
_WORDS = {language: set(words.split()) for language, words in _COMMON_WORDS.items()}
_BY_SCRIPT = {"GREEK": "el", "HEBREW": "he", "THAI": "th", "HANGUL": "ko", "ARMENIAN": "hy", "GEORGIAN": "ka"}
_BY_SCRIPT |= {"CJK": "zh", "HIRAGANA": "ja", "KATAKANA": "ja", "TAMIL": "ta", "TELUGU": "te", "BENGALI": "bn"}
_MIN_DIFFERENT_WORDS, _MIN_SHARE, _MIN_LEAD = 4, 0.12, 3
_MIN_KANA_SHARE = 0.1


def language_of(text: str) -> str | None:
    """An ISO 639-1 code, or None if the text does not show it clearly."""
    text = unicodedata.normalize("NFC", text).lower()
    letters = Counter[str | None]()
    for character, count in Counter(filter(str.isalpha, text)).items():
        letters[_BY_SCRIPT.get(unicodedata.name(character, "").partition(" ")[0])] += count
    if letters["ja"] > _MIN_KANA_SHARE * letters["zh"]:  # Japanese is written with Chinese characters too.
        letters["ja"] += letters.pop("zh", 0)
    return next((language for language, _ in letters.most_common(1)), None) or _by_words(text)


def _by_words(text: str) -> str | None:
    words = Counter(filter(None, re.split(r"[\s\d.,;:!?()\[\]\"“”«»،।]+", text)))
    scores = Counter({language: sum(words[word] for word in common) for language, common in _WORDS.items()})
    (best, score), (second, _) = scores.most_common(2)
    # Related languages share most of their common words, so only the others can tell them apart.
    own, rival = (
        sum(words[word] for word in _WORDS[one] - _WORDS[other]) for one, other in permutations((best, second))
    )
    is_prose = score >= _MIN_SHARE * words.total() and len(_WORDS[best] & words.keys()) >= _MIN_DIFFERENT_WORDS
    return best if is_prose and own >= max(_MIN_LEAD, 2 * rival) else None
