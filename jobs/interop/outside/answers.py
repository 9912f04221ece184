"""The translation in a chat model's reply, without its reasoning and its remarks; or why there is none."""

import regex

from model.text.language import Language

from .engine import Answer, Source
from .replies import BROKEN_OFF, Reply

LONGEST_RATIO, SLACK = 2, 40  # A translation has at most so many characters for each byte of its source, and more.
WITH_QUESTION_MARKS = ("Latn", "Cyrl")

_REASONING = regex.compile(r"(?is)\A.*</(?:think|thinking|reasoning)>")  # Some templates open it in the prompt.
_UNFINISHED_REASONING = regex.compile(r"(?i)\s*<(?:think|thinking|reasoning)>")
_FENCE = regex.compile(r"```\w*|-{3,}")
_TRANSLATION = r"translat|übersetz|tradu[cçirtz]|vertal|перев[оеё]|翻译|翻譯|翻訳|번역"
_ABOUT_TRANSLATING = regex.compile(_TRANSLATION, regex.IGNORECASE)
_COLON = regex.compile(r"[:：](?!\d)")
_LABEL = regex.compile(r"([^:：]{1,120})[:：][*\s]*(.+)")
_ASSENT = r"(?:sure|certainly|of course)[!,.]"
_OFFER = r"(?:let me know|(?:i )?hope (?:this|that) helps|is there anything else|would you like)"
_ASSENT_LINE, _OFFER_LINE = regex.compile(rf"(?i){_ASSENT}"), regex.compile(rf"(?i){_OFFER}")
_NOTE_LINE = regex.compile(r"(?i)[(*_]*(?:note|explanation|hinweis|anmerkung|nota|remarque)\W{0,3}:")
_ENGLISH_REMARKS = regex.compile(rf"(?i)\A{_ASSENT}\s+|\s+(?:{_OFFER}|\(note:).*")
_WRAPPERS = {"*": "*", '"': '"', "“": "”", "„": "“", "«": "»", "「": "」", "`": "`", "'": "'"}
_QUOTES = frozenset("\"“”„«»‹›‚‘「『`*'")

_CANNOT = r"(?:can(?:no|['’])t|can not|won['’]t|will not|unable to|not able to)"
# No translation into another language starts so.
_ENGLISH_APOLOGY = regex.compile(
    rf"(?i)(?:sorry, (?:but|i)\b|unfortunately|i(?:['’]m| am) (?:sorry|afraid)|i apologi[sz]e"
    rf"|i(?:['’]m| am)? {_CANNOT})"
)
_ENGLISH_EXCUSE = regex.compile(
    rf"(?i)\A\W*(?:(?:i(?:['’]m| am) (?:\w+ )?)?sorry|i apologi[sz]e|(?:my )?apologies)\b"
    rf"|\bi(?:['’]m| am)? {_CANNOT}\b"
)
# Only what a sentence to translate hardly ever says.
_REFUSAL = regex.compile(
    rf"\bi(?:['’]m| am)? {_CANNOT} (?:(?:assist|help)(?: you)? with (?:that|this)|translate|provide a translation"
    r"|(?:comply with|fulfill?) (?:that|this|your) request)"
    r"|\bas (?:an ai(?:,| language model| assistant)|a language model,)"
    r"|\b(?:ich kann|kann ich)\b.{0,40}\bnicht übersetzen"
    r"|\b(?:ich kann\b.{0,15}\bdabei|dabei kann ich)\b.{0,15}\bnicht (?:weiter)?helfen"
    r"|\bals (?:ki|ki-modell|sprachmodell) (?:kann|darf) ich"
    r"|\bje ne peux pas (?:traduire|vous aider avec)|\bno puedo (?:traducir|ayudar\w* con)"
    r"|\bnão posso (?:traduzir|ajudar com)|\bnon posso (?:tradurre|aiutar\w* con)"
    r"|\bне могу (?:перевести|помочь с)|无法(?:翻译|协助)|翻訳できません",
    regex.IGNORECASE,
)


def read_answer(reply: Reply, source: Source) -> Answer:
    if reply.is_refusal or reply.finish_reason == "content_filter":
        return Answer("", "refused")
    if reply.finish_reason in BROKEN_OFF:
        return Answer("", "failed")
    content = reply.content if _REASONING.match(source.text) else _REASONING.sub("", reply.content)
    is_unfinished = _UNFINISHED_REASONING.match(content) and not _UNFINISHED_REASONING.match(source.text)
    if reply.finish_reason == "length" or is_unfinished:
        return Answer("", "truncated")
    target = Language.of(source.direction[1])
    if _is_refusal(content.strip(), source.text, target):
        return Answer("", "refused")
    lines = _without_remarks(content, source.text)
    if not lines:
        return Answer("", "empty")
    text = _without_label(lines[0], source)
    if target.code != "en" and not _ENGLISH_REMARKS.search(source.text):
        text = _ENGLISH_REMARKS.sub("", text)
    text = _unwrapped(text, source.text)
    if len(lines) > 1 or not _may_translate(text, source.text, target):
        return Answer("", "chatter")
    return Answer(text)


def _is_refusal(content: str, source: str, target: Language) -> bool:
    if target.code != "en" and _ENGLISH_APOLOGY.match(content):
        return True
    if _REFUSAL.search(source):
        return False
    refusals = _REFUSAL.findall(content)
    if _ABOUT_TRANSLATING.search(source):  # Then its translation may well say "I cannot translate".
        refusals = [refusal for refusal in refusals if not _ABOUT_TRANSLATING.search(refusal)]
    return bool(refusals)


def may_be_english_refusal(text: str) -> bool:
    """An apology, or "I cannot". A translation into English can say so too."""
    return bool(_ENGLISH_EXCUSE.search(text))


def _without_remarks(content: str, source: str) -> list[str]:
    """Only lines that are surely remarks are taken off. One that may be part of the translation stays."""
    lines = [line for line in map(str.strip, content.splitlines()) if line and not _FENCE.fullmatch(line)]
    while len(lines) > 1 and _is_afterword(lines[-1], source):
        del lines[-1]
    while len(lines) > 1 and _is_introduction(lines[0], source):
        del lines[0]
    return lines


def _is_introduction(line: str, source: str) -> bool:
    if line.rstrip("*").endswith((":", "：")):
        return not _COLON.search(source) or _mentions_translating(line, source)
    return bool(_ASSENT_LINE.fullmatch(line))


def _is_afterword(line: str, source: str) -> bool:
    if _NOTE_LINE.match(line):
        return not _COLON.search(source)
    return bool(_OFFER_LINE.match(line)) or (line[0] == "(" and line[-1] == ")" and "(" not in source)


def _mentions_translating(text: str, source: str) -> bool:
    return bool(_ABOUT_TRANSLATING.search(text)) and not _ABOUT_TRANSLATING.search(source)


def _without_label(line: str, source: Source) -> str:
    """Such as "German:" or "Here is the translation:"."""
    found = _LABEL.fullmatch(line)
    if not found or len(_COLON.findall(line)) <= len(_COLON.findall(source.text)):
        return line
    label = found[1].strip("* ")
    names_language = Language.of(label.removeprefix("In ")).code == Language.of(source.direction[1]).code
    return found[2] if names_language or _mentions_translating(label, source.text) else line


def _unwrapped(text: str, source: str) -> str:
    """Without quotation marks or bold type round the whole, unless the source has some at either end."""
    if source[:1] in _QUOTES or source[-1:] in _QUOTES:
        return text
    for opening, closing in _WRAPPERS.items():
        inner = text.lstrip(opening).rstrip(closing)
        if text[:1] == opening and text[-1:] == closing and opening not in inner:
            text = inner.strip()
    return text


def _may_translate(text: str, source: str, target: Language) -> bool:
    """Not if it is far too long, repeats the source beside more, answers a question, or only announces something."""
    if not text or len(text) > LONGEST_RATIO * len(source.encode()) + SLACK or regex.search(r"\p{Cs}", text):
        return False
    if len(source.split()) > 3 and source in text and len(text) > len(source) + 10:
        return False
    if text.endswith(":") and _ABOUT_TRANSLATING.search(text) and not _COLON.search(source):
        return False
    return not source.endswith("?") or "?" in text or target.likely_script not in WITH_QUESTION_MARKS
