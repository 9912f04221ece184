"""The demo's English and German, and a third language made from the German, under the code of French."""

from small_corpora import grammar_pairs

DIRECTIONS = (("en", "de"), ("de", "en"), ("en", "fr"), ("fr", "en"))
TO_FRENCH = str.maketrans("aeiou", "âéîôù")


def triples(count):
    return [{"en": en, "de": de, "fr": de.translate(TO_FRENCH)} for en, de in grammar_pairs(count)]


def write_tsv(path, rows, *languages):
    path.write_text("".join("\t".join(row[language] for language in languages) + "\n" for row in rows))
    return path


def write_tmx(path, rows, *languages):
    units = ("".join(f'<tuv xml:lang="{each}"><seg>{row[each]}</seg></tuv>' for each in languages) for row in rows)
    path.write_text(f'<tmx version="1.4"><body>{"".join(f"<tu>{unit}</tu>" for unit in units)}</body></tmx>')
    return path
