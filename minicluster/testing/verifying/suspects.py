"""Find the lines of a job's code that do a certain kind of thing, by the names that they use."""

from __future__ import annotations

import dis
import functools
from collections import defaultdict
from collections.abc import Iterable
from types import CodeType

from minicluster.client.pickling import with_nested
from minicluster.testing.job_code import Line, functions

# Names, instructions, operators, and strings in quotes.
_WORDS = {
    "random": "random choice choices shuffle sample randint randrange uniform gauss getrandbits "
    "Random default_rng uuid1 uuid4 urandom token_hex",
    "clock": "time time_ns now utcnow today monotonic perf_counter localtime gmtime ctime",
    "zone": "fromtimestamp timestamp astimezone localtime mktime",
    "host": "gethostname getfqdn uname node",
    "place": "getpid get_ident getcwd cwd node work_dir app_id id",
    "hash": "hash __hash__",
    "set": "set frozenset BUILD_SET",
    "settings": "chdir putenv seed getcontext setcontext setlocale seterr set_option tzset",
    "registry": "registry",
    "attempt": "attempt",
    "task": "task_index parallelism",
    "order": "next list tuple join max min sorted enumerate zip islice deque dict setdefault "
    "append UNPACK_EX 'first' 'last' first last head tail slice drop_duplicates cumsum",
    "adding": "sum mean cumsum aggregate dot +=",
    "batches": "batches",
    "environment": "environ getenv env",
    "files": "open exists isfile is_file glob listdir read_text read_bytes",
    "writing": "'w' 'wb' 'a' 'ab' 'x' write_text write_bytes touch mkdir makedirs",
}


def suspects(roots: Iterable[object], *kinds: str) -> list[Line]:
    """In the code that `roots` lead to."""
    wanted = {word for kind in kinds for word in _WORDS[kind].split()}
    found = (
        Line(function.__code__.co_filename, number)
        for function in functions(*roots)
        for number, words in words_by_line(function.__code__).items()
        if words & wanted
    )
    return list(dict.fromkeys(found))


def first_lines(roots: Iterable[object]) -> list[Line]:
    """Where each of these functions or classes begins, if it is the job's."""
    codes = (function.__code__ for root in roots for function in functions(root)[:1])
    return [Line(code.co_filename, code.co_firstlineno) for code in codes]


@functools.lru_cache(maxsize=1024)
def words_by_line(function: CodeType) -> dict[int, set[str]]:
    words: defaultdict[int, set[str]] = defaultdict(set)
    for code in with_nested(function):
        for step in dis.get_instructions(code):
            if step.positions and step.positions.lineno and not step.opname.startswith("IMPORT"):
                is_name = isinstance(step.argval, str) and step.opname != "LOAD_CONST"
                word = step.argval if is_name else step.argrepr
                words[step.positions.lineno] |= {step.opname, word}
    return dict(sorted(words.items()))
