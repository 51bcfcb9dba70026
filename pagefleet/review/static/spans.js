// Keeping the doubts' marks on their words while a text is edited. A span is [doubt, start, end].

// The spans after the text from `start` to `end` has come to end at `newEnd`. Those that the change cuts into grow to
// hold it. So does that of the doubt `own` if the change only touches it.
function spansAfter(spans, start, end, newEnd, own) {
  return spans.map(([doubt, from, to]) => {
    const margin = doubt === own ? 1 : 0;
    if (to + margin <= start) return [doubt, from, to];
    if (from - margin >= end) return [doubt, from + newEnd - end, to + newEnd - end];
    return [doubt, Math.min(from, start), Math.max(to + newEnd - end, newEnd)];
  });
}

// The spans after typing has changed the text in one place.
export function movedSpans(spans, before, after, own) {
  let [head, tail] = [0, 0];
  const shorter = Math.min(before.length, after.length);
  while (head < shorter && before[head] === after[head]) head++;
  while (tail < shorter - head && before.at(-1 - tail) === after.at(-1 - tail)) tail++;
  return spansAfter(spans, head, before.length - tail, after.length - tail, own);
}

// The text and its spans with a reading in the span of the doubt `own`. `was` is the machine's text around that doubt:
// [before, its reading, after]. Text that only one reader has takes a space with it when it comes or goes.
export function withReading(text, spans, own, reading, was) {
  let [, start, end] = spans.find(([doubt]) => doubt === own);
  const [previous, next] = [text[start - 1] ?? "", text[end] ?? ""];
  if (!was[1]) {
    const space = !reading || /^[\u3040-\u9fff]/.test(reading) ? "" : " ";
    reading = start ? space + reading : reading + (next && space);
  } else if (!reading) {
    if (next === " " && !previous.trim()) end++;
    else if (previous === " " && /^[.,;:!?\n]?$/.test(next)) start--;
  } else if (start === end) {
    if (was[0].endsWith(" ") && previous !== " ") reading = ` ${reading}`;
    if (was[2].startsWith(" ") && next !== " ") reading = `${reading} `;
  } else {
    reading = text.slice(start, end).replace(/\S(.*\S)?|$/s, () => reading); // It keeps a space that was put back.
  }
  return [text.slice(0, start) + reading + text.slice(end), spansAfter(spans, start, end, start + reading.length, own)];
}
