from mmtline.visualization.fonts import escape_missing_glyphs, get_font


def test_font_has_every_glyph_of_escaped_name():
    for text in escape_missing_glyphs(["销钉", "pin"]):
        font = get_font(text, 20)
        missing_glyph = bytes(font.getmask("\U0010fffd"))
        assert all(bytes(font.getmask(character)) != missing_glyph for character in text)
