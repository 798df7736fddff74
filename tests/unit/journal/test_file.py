import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from minicluster.journal.file import JournalWriter, UnreadableJournal, read_journal


def write(folder, epoch, records):
    writer = JournalWriter(str(folder), epoch)
    writer.append(records)
    writer.close()
    return writer


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(st.lists(st.binary(max_size=40), min_size=1, max_size=8), st.data())
def test_damage_costs_only_the_records_from_there_on(records, data):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(write(folder, 1, records).path)
        assert read_journal(folder) == (records, 1, 0)
        content = bytearray(path.read_bytes())
        ends = [
            len(content) - sum(8 + len(r) for r in records[i:]) for i in range(len(records) + 1)
        ]
        place = data.draw(st.integers(ends[0], len(content) - 1))
        if data.draw(st.booleans()):
            del content[place:]
        else:
            content[place] ^= data.draw(st.integers(1, 255))
        path.write_bytes(content)
        intact = sum(end <= place for end in ends[1:])
        assert read_journal(folder) == (records[:intact], 1, len(content) - ends[intact])


def test_a_tail_of_zeros_is_torn(tmp_path):
    with open(write(tmp_path, 1, [b"a"]).path, "ab") as file:
        file.write(bytes(64))
    assert read_journal(str(tmp_path)) == ([b"a"], 1, 64)


def test_a_successor_inherits_and_its_predecessor_is_no_longer_heard(tmp_path):
    old = JournalWriter(str(tmp_path), 9)
    old.append([b"one"])
    new = write(tmp_path, 10, [b"two"])
    old.append([b"late"])
    old.close()
    assert new.inherited == [b"one"]
    assert read_journal(str(tmp_path)) == ([b"one", b"two"], 10, 0)


def test_no_file_is_an_empty_journal(tmp_path):
    assert read_journal(str(tmp_path / "missing")) == ([], 0, 0)


def test_another_format_is_refused(tmp_path):
    path = Path(write(tmp_path, 1, []).path)
    path.write_bytes(path.read_bytes()[:-4] + (7).to_bytes(4, "little"))
    with pytest.raises(UnreadableJournal, match="format 7"):
        read_journal(str(tmp_path))
    path.write_text("Something else, but long enough for a header.")
    with pytest.raises(UnreadableJournal, match="not a minicluster journal"):
        read_journal(str(tmp_path))
