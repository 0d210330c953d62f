"""Font selection for users' class and file names. ASCII text avoids the slow import of Matplotlib."""

import functools
from collections.abc import Sequence

from PIL import ImageFont

_FONTS = ("DejaVu Sans", "Noto Sans CJK SC", "Noto Sans CJK JP", "Microsoft YaHei", "PingFang SC", "WenQuanYi Zen Hei")


@functools.cache
def get_installed_fonts() -> dict[str, tuple[str, set[int]]]:
    """Return the file and the code points of each installed entry of `_FONTS`."""
    from matplotlib import font_manager

    files = {name: font_manager.findfont(name) for name in _FONTS if name in font_manager.get_font_names()}
    return {name: (file, set(font_manager.get_font(file).get_charmap())) for name, file in files.items()}


def _find_font_file(text: str) -> str | None:
    return next((file for file, glyphs in get_installed_fonts().values() if set(map(ord, text)) <= glyphs), None)


def get_font(text: str, size_px: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Return a Pillow font that can render `text`, a result of `escape_missing_glyphs`."""
    file = None if text.isascii() else _find_font_file(text)
    return ImageFont.truetype(file, size_px) if file else ImageFont.load_default(size_px)


def escape_missing_glyphs(names: Sequence[str]) -> list[str]:
    """Return `names`, with each that no installed font can render replaced by its number and Unicode escapes."""
    return [
        name
        if (name.isascii() and name.isprintable()) or _find_font_file(name)
        else f"#{number} {name.encode('unicode_escape').decode()}"
        for number, name in enumerate(names, 1)
    ]
