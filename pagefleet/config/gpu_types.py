"""RunPod's names for kinds of GPU. Its catalogue changes, so only their form is checked before a deploy."""


def as_gpu_types(typed: list[str]) -> list[str]:
    names = [" ".join(name.split()) for name in typed]
    for name in names:
        if not name.startswith(("NVIDIA ", "Tesla ", "AMD ")):
            raise ValueError(f'{name!r} is not a GPU type; give RunPod\'s id for it in full, such as "NVIDIA L4"')
    return list(dict.fromkeys(names))  # RunPod refuses a repeated name.
