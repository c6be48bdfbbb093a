"""Cooper and Herskovits's score, which the thesis calls BSe."""

from dbnkit.scores.counted import CountScore, Numbers


class K2(CountScore):
    """The evidence under a uniform prior over each row of a table."""

    def pseudo_count(self, configurations: Numbers, states: int) -> Numbers:
        return 0.0 * configurations + 1
