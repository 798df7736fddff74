"""A word count by two awk commands. Run as a script, it is that job for mrjob."""

from mrjob.job import MRJob

MAPPER = """awk '{ for (i = 1; i <= NF; i++) print $i "\\t1" }'"""
# Joining "" on makes awk compare words as text, even those that look like numbers.
REDUCER = (
    """awk '$1 "" != word { if (NR > 1) print word "\\t" n; word = $1; n = 0 } { n += $2 } """
    """END { if (NR) print word "\\t" n }'"""
)


class WordCount(MRJob):  # type: ignore[misc]
    def mapper_cmd(self) -> str:
        return MAPPER

    def reducer_cmd(self) -> str:
        return REDUCER


if __name__ == "__main__":
    WordCount.run()
