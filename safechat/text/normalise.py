"""Undoes the usual disguises, so that the judge reads what a person would.

Only the judge sees this form. Text is split first and normalised after, so spans always point
into the original.
"""

import html
import unicodedata

import emoji
import regex

_INVISIBLE = regex.compile(r"[\p{Default_Ignorable_Code_Point}\p{Cs}]+|[^\P{Cc}\s]+")
# What NFKC leaves on a Latin letter is decoration (strike-through, "zalgo"); other scripts spell
# with marks, but never with long stacks of them.
_DECORATION = regex.compile(r"(?<=\p{Latin})\p{M}+|(?<=\p{M}{3})\p{M}+")
_TOWER = regex.compile(r"(\p{M}{30})\p{M}+")  # NFKC sorts a stack of marks in quadratic time
_MARKDOWN = regex.compile(r"\*{2,}|_{2,}|~~|\|\||`+|(?<=\w)\*(?!\w)|(?<!\w)\*(?=\w)")
_SPACED = regex.compile(r"(?<![\w'’])[a-z]([ .\-_*])(?:[a-z]\1){1,}[a-z](?![\w'’])")
_STRETCHED = regex.compile(r"(\D)\1{2,}")
_WORD = regex.compile(r"[\w@$]+")
_LATIN = regex.compile(r"[a-z]")
_LEET_INSIDE = regex.compile(r"[a-z][013457@$]{1,2}[a-z]")
_LEET = str.maketrans("013457@$", "oieastas")
# Text is lower-cased first, so some of these stand for the capital that looks Latin.
_LOOKALIKES = str.maketrans("авенорсухіјѕԁкмтһԛԝӏαβεικνορτυχ", "abehopcyxijsdkmthqwlabeikvoptux")
# Styled letters that NFKC leaves alone: small capitals, and white letters on black.
_STYLED = str.maketrans("ᴀʙᴄᴅᴇꜰɢʜɪᴊᴋʟᴍɴᴏᴘʀꜱᴛᴜᴠᴡʏᴢɡ", "abcdefghijklmnoprstuvwyzg") | {
    ord(first) + at: ord("a") + at for first in "🅐🅰" for at in range(26)
}
_MAYBE_EMOJI = regex.compile(r"[©®]|[^\x00-\u201f]")
_REPEATED_NAME = regex.compile(r"( :[^:\s]+: )\1+")
_EMOJI_NAME = regex.compile(r" :([^:\s]+): ")
_SKIN_TONE = r"_(?:medium-)?(?:light|medium|dark)_skin_tone"
_GENDER_OR_TONE = regex.compile(rf"^(?:wo)?man_|{_SKIN_TONE}")
_A_PERSON = regex.compile(
    rf"(?:old_|older_|pregnant_)?(?:(?:wo)?m[ae]n|person|boy|girl|child|baby)"
    rf"(?:$|{_SKIN_TONE}|_(?:with|wearing|in|holding|and)_)"
)


def normalise(text: str) -> str:
    """The lower-case, undisguised form of `text`, with emoji spelt out."""
    if "&" in text:
        text = html.unescape(text)
    if not text.isascii():
        text = text.translate(_STYLED)
    if _MAYBE_EMOJI.search(text):  # naming them is slow, and a curly quote is no reason to try
        text = _REPEATED_NAME.sub(r"\1", emoji.demojize(text, delimiters=(" :", ": ")))
        text = _EMOJI_NAME.sub(_spelt_out, text)
    text = unicodedata.normalize("NFKC", _TOWER.sub(r"\1", visible(text)))
    text = text.lower().replace("’", "'")
    text = _MARKDOWN.sub("", _DECORATION.sub("", text))
    text = _SPACED.sub(lambda letters: letters[0].replace(letters[1], ""), text)
    if not text.isascii() or _LEET_INSIDE.search(text):
        text = _WORD.sub(_respell, text)
    return " ".join(_STRETCHED.sub(r"\1\1", text).split())


def visible(text: str) -> str:
    return _INVISIBLE.sub("", text)


def _spelt_out(match: regex.Match[str]) -> str:
    """A person can stand for a group. A gesture's gender and skin tone are its writer's own."""
    name = match[1] if _A_PERSON.match(match[1]) else _GENDER_OR_TONE.sub("", match[1])
    return f" :{name.replace('_', ' ')}: "


def _respell(match: regex.Match[str]) -> str:
    """Maps look-alikes to Latin letters, only inside a word that is partly Latin already."""
    word = match[0]
    if not word.isascii() and _LATIN.search(word):
        word = word.translate(_LOOKALIKES)
    if len(word) > 3 and _LEET_INSIDE.search(word):
        word = word.translate(_LEET)
    return word
