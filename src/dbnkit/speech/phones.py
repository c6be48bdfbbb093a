"""The phones that dbnkit adds to a lexicon's, and how English ones are made and heard."""

from collections.abc import Mapping

SILENCE = "sil"
ANY_SPEECH = "<any>"
"""Stands for the sounds of a word that the lexicon lacks."""
WORD_EDGE = "#"
"""The neighbour of a word's first or last phone."""
STATES_PER_PHONE = 3


def _classes(**members: str) -> Mapping[str, frozenset[str]]:
    return {name: frozenset(phones.split()) for name, phones in members.items()}


# A phone that is not listed has no target for the feature: it keeps what came before.
FEATURES = {
    "tongue": _classes(
        front="IY IH EY EH Y T D S Z N L TH DH SH ZH CH JH",
        back="UW UH OW AO OY W K G NG R ER",
        low="AA AE AH AW AY",
    ),
    "lips": _classes(
        open="IY IH EY EH AE AA AH AY Y",
        narrow="UW UH OW AO OY AW W R ER SH ZH CH JH P B M F V",
    ),
    "manner": _classes(
        quiet=f"{SILENCE} P T K B D G",
        hissing="F V TH DH S Z SH ZH HH CH JH",
        humming="M N NG L R W Y",
        vocalic="IY IH EY EH AE AA AH AO AW AY OW OY UH UW ER",
    ),
}
ARPABET = frozenset.union(*FEATURES["manner"].values()) - {SILENCE}
