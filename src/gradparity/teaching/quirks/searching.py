"""Find quirks from words, API names or a question.

Every name is cut into pieces, and every run of neighbouring pieces is a key: `nn.LayerNorm` has the keys nn, layer,
norm, nnlayer, layernorm and nnlayernorm. So it does not matter how a name is spaced, joined or capitalised.
"""

import difflib
import re
from collections.abc import Iterable, Mapping

from gradparity.backends.frameworks.quirks import QUIRKS, TOPICS, Quirk
from gradparity.shared.errors import InputError

Keys = Mapping[str, float]  # each key of an entry, and what a match on it is worth

IN_NAME, IN_API, IN_TOPIC, IN_TEXT = 10, 4, 3, 2
SHORTEST_STEM = 3
LONG_STEM = 5
ENDINGS = ("", "ation", "ping", "ped", "ing", "ers", "ies", "ity", "er", "es", "ed", "ly", "s", "e", "y")
ABOUT_TOPIC = {topic.title: topic.about for topic in TOPICS}
ABOUT_SLOPES = "gradient grad slope derivative backward backprop autograd autodiff"
# An entry need not have these: the modules that an API name is in, and a question's small words.
MODULES = """torch pytorch jax jnp lax flax linen nnx optax tf tensorflow keras np numpy scipy
    nn f functional layers losses activations ops math optim optimisers""".split()  # noqa: SIM905
SMALL_WORDS = """a about after all always an and any are as at be become becomes between but by can cant compared could
    did differ difference differences different differently differs disagree do does doesnt dont each for from get gets
    getting give gives go goes got has have how i if in into is isnt it its keep match matches me my no not of off on
    or out output outputs result results return returns should so than that the there this to too use used uses using
    value values versus vs was what whats when which why will with work works wrong""".split()  # noqa: SIM905
OPTIONAL = {*MODULES, *SMALL_WORDS}


def search(question: str) -> list[Quirk]:
    """The entries that have every word of the question, best first. An empty question finds them all."""
    if not isinstance(question, str):
        raise InputError(f"The words to search for must be a string; got {question!r}.")
    if not question.strip():
        return list(QUIRKS)
    index = {quirk.name: _keys(quirk) for quirk in QUIRKS}
    known = {key for keys in index.values() for key in keys}
    words = _words(question)
    terms = _terms(words, known)
    needed = [term for term in terms if term not in OPTIONAL] or terms

    def rank(quirk: Quirk) -> tuple[bool, float, float]:
        keys = index[quirk.name]
        is_the_name = "".join(_words(quirk.name)) in ("".join(words), "".join(needed))
        by_words = sum(_score(term, keys) for term in needed)
        by_modules = sum(_score(term, keys) for term in terms if term in MODULES)
        return is_the_name, round(by_words), by_words + by_modules  # modules only decide between near equals

    found = [quirk for quirk in QUIRKS if all(_score(term, index[quirk.name]) for term in needed)]
    if not found or not needed:
        raise InputError(f"No quirk matches {question!r}. {_advice(needed, index)}")
    return sorted(found, key=rank, reverse=True)


def _plain(text: str) -> str:
    """Without possessives and apostrophes, and without the 2d of Conv2d, which has the traps of Conv1d."""
    text = re.sub(r"['\u2019](s\b)?", "", text, flags=re.IGNORECASE)
    return re.sub(r"(?<!\d)[123][dD]", " ", text)


def _fold(word: str) -> str:
    """In lower case, and with one spelling for initializer and initialiser."""
    return word.lower().replace("iz", "is")


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", _fold(_plain(text)))


def _runs(text: str) -> list[str]:
    """Every run of neighbouring pieces, joined. A piece also ends where CamelCase starts a new word."""
    pieces = re.findall(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+", _plain(text))
    count = len(pieces)
    return [_fold("".join(pieces[start:end])) for start in range(count) for end in range(start + 1, count + 1)]


def _keys(quirk: Quirk) -> Keys:
    code = " ".join([*quirk.code.values(), *quirk.fixed.values()])
    # Dotted names, methods, named options and keywords. A variable that stands alone, such as x, is no API.
    api_names = re.findall(r"(?<![\w.])[A-Za-z]\w*(?:\.\w+)+|(?<=[.'])[A-Za-z]\w+|\b[A-Za-z]\w+(?==)", code)
    text = " ".join([quirk.reason, quirk.fix, quirk.measured, quirk.convention, *quirk.variants])
    topic = f"{quirk.topic} {ABOUT_TOPIC[quirk.topic]}"
    if quirk.form == "slope":
        topic += f" {ABOUT_SLOPES}"
    places = [
        (IN_TEXT, text.split()),
        (IN_TOPIC, topic.split()),
        (IN_API, [*api_names, *quirk.related]),
        (IN_NAME, [quirk.name]),
    ]
    keys: dict[str, float] = {}
    for worth, phrases in places:
        for key in {run for phrase in phrases for run in _runs(phrase)}:
            keys[key] = worth + keys.get(key, 0) / 10  # the best place counts, and the others break ties
    if "0" in keys:
        keys["zero"] = keys["0"]
    return keys


def _terms(words: list[str], known: set[str]) -> list[str]:
    """Cut the words that are several keys run together, and join the neighbours that make one key."""
    pieces = []
    for word in words:
        if word in OPTIONAL or _score(word, dict.fromkeys(known, IN_NAME)):
            pieces.append(word)
        else:
            pieces.extend(_cut(word, known) or [word])
    terms = []
    while pieces:
        length = _longest_key(pieces, known)
        terms.append("".join(pieces[:length]))
        pieces = pieces[length:]
    return terms


def _longest_key(pieces: list[str], known: set[str]) -> int:
    """How many of the first pieces belong together."""
    if pieces[0] in MODULES:
        return 1  # tf.nn.relu asks about relu, also where the code has it from another module
    longest = 1
    joined = ""
    for length, piece in enumerate(pieces, start=1):
        joined += piece
        if joined in known and not OPTIONAL.issuperset(pieces[:length]):
            longest = length
    return longest


def _cut(word: str, known: set[str]) -> list[str]:
    """The fewest keys that spell this word, or none if there are none."""
    parts = [key for key in sorted(known) if len(key) >= SHORTEST_STEM and key not in SMALL_WORDS and key in word]
    spellings: dict[int, list[str]] = {0: []}  # for each start of the word that can be spelt, by its length
    for start in range(len(word)):
        for part in (*parts, *MODULES):
            if start in spellings and len(part) > 1 and word.startswith(part, start):
                spelling = [*spellings[start], part]
                end = start + len(part)
                if end not in spellings or len(spelling) < len(spellings[end]):
                    spellings[end] = spelling
    return spellings.get(len(word), [])


def _score(term: str, keys: Keys) -> float:
    """The worth of the best match. Another form of the word, or a longer word that starts with it, is worth half."""
    best = keys.get(term, 0)
    if len(term) < SHORTEST_STEM:
        return best
    stems = [term.removesuffix(ending) for ending in ENDINGS]
    forms = {stem + ending for stem in stems if len(stem) >= SHORTEST_STEM for ending in ENDINGS}
    long_stems = tuple(stem for stem in stems if len(stem) >= LONG_STEM)
    for key, worth in keys.items():
        # A short word starts too many others by chance (conv, convert), so in prose it has to be the whole word.
        abbreviates = key.startswith(term) and worth >= IN_API
        if key in forms or key.startswith(long_stems) or abbreviates:
            best = max(best, worth / 2)
    return best


def _advice(terms: list[str], index: Mapping[str, Keys]) -> str:
    """Which words are unknown and what is spelt like them, and which entries the other words find."""
    known = sorted({key for keys in index.values() for key in keys} - OPTIONAL)
    sentences = []
    for term in dict.fromkeys(terms):
        if not any(_score(term, keys) for keys in index.values()):
            sentences.append(f"No entry mentions {term!r}.")
            similar = difflib.get_close_matches(term, known, n=1, cutoff=0.8)
            if similar:
                sentences.append(f"Did you mean {_either(similar)}?")
    scores = {name: sum(_score(term, keys) for term in terms) for name, keys in index.items()}
    nearest = [name for name in sorted(scores, key=scores.__getitem__, reverse=True) if scores[name]]
    if nearest:
        sentences.append(f"Fewer words would find {_either(nearest[:3])}.")
    else:
        topics = dict.fromkeys(quirk.topic for quirk in QUIRKS)
        sentences.append(f"Try a topic: {_either(topics)}.")
    return " ".join(sentences)


def _either(names: Iterable[str]) -> str:
    *others, last = [f'"{name}"' for name in names]
    return f"{', '.join(others)} or {last}" if others else last
