"""Translating in two steps, through a language that joins a source and a target. One result speaks for both."""

from collections import defaultdict
from dataclasses import replace

from ..text.content import text_of
from ..text.glossary import Glossary, Term
from ..text.inline_tags import parse_tags
from .requests import InflectedTerm, Link, Request, Result


def onward(request: Request, halfway: Result) -> Request:
    """The second step. The first has put in the wordings of the request's glossary, which are now to be left alone."""
    glossary = None
    if request.glossary:
        text = text_of(parse_tags(request.content)[0]) if isinstance(request.content, str) else request.text
        wordings = dict.fromkeys(term.wording for _, terms in request.glossary.find(text) for term in terms)
        glossary = Glossary([Term(wording, None) for wording in wordings])
    content = halfway.text if isinstance(request.content, str) else halfway.content
    return replace(request, content=content, glossary=glossary)


def joined(halfway: Result, final: Result) -> Result:
    onward_links = defaultdict(list)
    for link in final.links:
        onward_links[link.source].append(link.target)
    links = {Link(source, target) for source, between in halfway.links for target in onward_links[between]}
    notices = [
        notice
        for notice in (*halfway.notices, *final.notices)
        if not (isinstance(notice, InflectedTerm) and notice.term.wording.lower() in final.text.lower())
    ]
    return Result(
        final.content,
        halfway.score + final.score,
        tuple(sorted(links)),
        tuple(dict.fromkeys(notices)),
        tuple(joined(halfway, other) for other in final.alternatives),
        log_probability=halfway.log_probability + final.log_probability,
    )
