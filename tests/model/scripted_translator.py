"""A translator that looks each word up, and knows exactly where each came from."""

import numpy as np

from model.search.engine import Hypothesis, relative
from model.text.directions import Directions
from model.text.tokenizer import Tokenizer
from model.text.words import WORD, piece_spans
from model.translate.translator import Translator
from pipeline.prepare.settings import PrepareConfig
from pipeline.prepare.vocabulary import train_vocabulary

# Model-written. It swaps "red hat" round, spells out a 7, repeats an 8, and drops "very".
WORDS = {"the": "der", "a": "ein", "dog": "Hund", "cat": "Kater", "sees": "sieht", "runs": "rennt", "red": "rot"}
WORDS |= {"hat": "Hut", "and": "und", "white": "weiß", "name": "Name", "7": "sieben", "very": "", "Tom": "Tom"}
WORDS |= {"Anna": "Anna", "Paris": "Paris", "dogs": "Hunde", "EU": "EU", "&": "und"}
WORDS |= {"8": "8 und 8"}
UNKNOWN = "Dings"
_LINES = [" ".join([*WORDS, *WORDS.values(), UNKNOWN, "The A Der Ein ."])] * 20
TOKENIZER = Tokenizer(train_vocabulary(_LINES, len(_LINES), PrepareConfig(("en", "de"), vocab_size=500))[0])


def _translation(word):
    is_copied = not word[0].isalnum() or (word.isdecimal() and len(word) < 3)
    return WORDS.get(word, WORDS.get(word[0].lower() + word[1:], word if is_copied else UNKNOWN))


ENGLISH_TO_GERMAN = Directions.one(("en", "de"))


def scripted_translator(directions=ENGLISH_TO_GERMAN, max_length=100):
    return Translator(ScriptedEngine(max_length), TOKENIZER, directions)


class ScriptedEngine:
    def __init__(self, max_length):
        self.tokenizer, self.max_length, self.batch_tokens = TOKENIZER, max_length, 2048
        self.seen, self.aligned = [], 0

    def search(self, sources, keys, config, batch_tokens):
        found = []
        for source in map(self.tokenizer.decode, sources):
            self.seen.append(source)
            text = " ".join(filter(None, map(_translation, WORD.findall(source)))).replace("rot Hut", "Hut rot")
            text = text.replace(" .", ".").replace(" ,", ",")
            text = text[:1].upper() + text[1:] if source[0].isupper() else text
            [ids] = self.tokenizer.encode([text if text.endswith((".", "!")) else text + "."])
            found.append([Hypothesis(-1.0, ids, capped=False)])
        return found

    def evidence(self, pairs, batch_tokens):
        self.aligned += len(pairs)
        found = []
        for source, target in pairs:
            read = [_translation(word).lower() for word in self._word_of_each(source)]
            written = [word.lower() for word in self._word_of_each(target)]
            found.append(relative(np.equal.outer(written, read).astype(float)))
        return found

    def _word_of_each(self, ids):
        text = self.tokenizer.decode(ids)
        words = list(WORD.finditer(text))
        spans = piece_spans(text, self.tokenizer.pieces(ids))
        return [next((word[0] for word in words if word.end() > span.start), ".") for span in spans]
