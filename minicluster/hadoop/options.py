"""Read the command line of Hadoop Streaming, and the generic options that `fs` shares with it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from minicluster.api.errors import InvalidConfig, Refused
from minicluster.hadoop.properties import Properties

USAGE = """\
Usage: hadoop jar hadoop-streaming.jar [OPTION]...
  -input PATH[,PATH]...  -output FOLDER        Required. -input may be repeated.
  -mapper COMMAND  -combiner COMMAND  -reducer COMMAND|aggregate|NONE  -numReduceTasks N
  -files URI[#NAME],...  -archives URI[#NAME],...  -file PATH  -cmdenv NAME=VALUE
  -partitioner CLASS  -inputformat CLASS  -outputformat CLASS  -lazyOutput
  -D NAME=VALUE  -conf FILE  -fs URI  -background  -verbose"""

GENERIC = ("D", "conf", "fs")
_FLAGS = ("lazyOutput", "verbose", "background", "help", "info")
_ONCE = ("output", "mapper", "combiner", "reducer", "numReduceTasks", "io")
_ONCE += ("partitioner", "inputformat", "outputformat")  # type: ignore[assignment]
_REPEATED = ("input", "files", "archives", "file", "cacheFile", "cacheArchive", "cmdenv", "jobconf")
# These take every word up to the next option, as a glob that the shell has expanded needs.
_GREEDY = ("input", "file")
_REFUSED = {
    "libjars": "there is no Java to load them",
    "inputreader": "it names a Java class",
    "jt": "the job runs on minicluster",
    "tokenCacheFile": "there is no Kerberos",
    "mapdebug": "a failed attempt's stderr is shown instead",
    "reducedebug": "a failed attempt's stderr is shown instead",
}


class UsageError(Refused):
    """The command line is malformed."""


class Options:
    """Options by name, without the dash."""

    def __init__(self, words: Sequence[str]) -> None:
        self._values: dict[str, list[str]] = defaultdict(list)
        for name, value in _pairs(words):
            if name in _ONCE and self._values[name]:
                raise UsageError(f"-{name} is given twice.")
            self._values[name].append(value)

    def all(self, *names: str) -> list[str]:
        return [value for name in names for value in self._values[name]]

    def one(self, name: str, default: str = "") -> str:
        return (self._values[name] or [default])[-1]

    def assignments(self, *names: str) -> Iterator[tuple[str, str]]:
        for option in names:
            for text in self._values[option]:
                name, equals, value = text.partition("=")
                if not name.strip() or not equals:
                    raise UsageError(f"-{option} takes NAME=VALUE, not {text!r}.")
                yield name.strip(), value

    def properties(self) -> Properties:
        properties = Properties()
        for path in self.all("conf"):
            for name, value in _read_configuration(path):
                properties.set(name, value)
        for uri in self.all("fs"):
            properties.set("fs.defaultFS", uri)
        for name, value in self.assignments("D", "jobconf"):
            properties.set(name, value)
        return properties


def _pairs(words: Sequence[str]) -> Iterator[tuple[str, str]]:
    rest, name = iter(words), ""
    for word in rest:
        if not word.startswith("-"):
            if name not in _GREEDY:
                raise UsageError(f"Unexpected argument {word!r}. Quote a command that has spaces.")
            yield name, word
            continue
        name = word.lstrip("-")
        if name in _REFUSED:
            raise InvalidConfig(f"-{name} is not supported: {_REFUSED[name]}. Remove it.")
        if name in _FLAGS:
            yield name, word
        elif name in (*GENERIC, *_ONCE, *_REPEATED):
            if not (value := next(rest, "")).strip():
                raise UsageError(f"-{name} needs a value.")
            yield name, value
        elif name.startswith("D"):
            yield "D", name[1:]
        else:
            import difflib

            near = difflib.get_close_matches(name, (*GENERIC, *_FLAGS, *_ONCE, *_REPEATED), n=1)
            hint = f". Did you mean -{near[0]}?" if near else ""
            raise UsageError(f"Unrecognized option: {word}{hint}")


def _read_configuration(path: str) -> Iterator[tuple[str, str]]:
    from xml.etree import ElementTree

    try:
        root = ElementTree.parse(path).getroot()
    except (OSError, ElementTree.ParseError, LookupError, ValueError) as error:
        raise InvalidConfig(f"Cannot read -conf {path}: {error}.") from None
    for element in root:
        name = element.findtext("name", element.get("name", "")).strip()
        if element.tag != "property" or not name:
            raise InvalidConfig(
                f"-conf {path} has a <{element.tag}> that is not a <property> with a <name>. "
                "Remove it, and give each included file its own -conf."
            )
        yield name, element.findtext("value", element.get("value", ""))
