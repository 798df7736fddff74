"""Streaming command lines, run as DAGs."""

import gzip
import os
import random
import shlex
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import psutil
import pytest
from support.jobs import is_running, wait_until

import minicluster as mc
from minicluster.faults import KillContainer, LoseOutput
from minicluster.hadoop import streaming
from minicluster.testing import verify

LIB = "org.apache.hadoop.mapred.lib"
ONE_ATTEMPT = "-D mapreduce.map.maxattempts=1 -D mapreduce.reduce.maxattempts=1"
WORD_COUNTS = {
    "sh": (
        '#!/bin/sh\nwhile read -r line; do for w in $line; do printf "%s\\t1\\n" "$w"; done; done',
        "cut -f1 | uniq -c | while read -r n w; do printf '%s\\t%s\\n' \"$w\" $n; done",
    ),
    "awk": (
        '#!/usr/bin/awk -f\n{ for (i = 1; i <= NF; i++) print $i "\\t1" }',
        '#!/usr/bin/awk -f\nNR > 1 && $1 != w { print w "\\t" n; n = 0 } { w = $1; n += $2 }\n'
        'END { print w "\\t" n }',
    ),
    "python": (
        f"#!{sys.executable}\nimport sys\n"
        "sys.stdout.buffer.writelines(w + b'\\t1\\n' for w in sys.stdin.buffer.read().split())",
        f"#!{sys.executable}\nimport itertools, sys\n"
        "for w, same in itertools.groupby(map(bytes.split, sys.stdin.buffer), lambda p: p[0]):\n"
        "    sys.stdout.buffer.write(b'%b\\t%d\\n' % (w, sum(int(n) for _, n in same)))",
    ),
}


def dag_of(options, data=None):
    if data is not None:
        Path("in").write_bytes(data)
    return streaming.build(*shlex.split(f"-fs local -input in -output out {options}"))


def parts():
    assert Path("out/_SUCCESS").read_bytes() == b""
    return [path.read_bytes() for path in sorted(Path("out").glob("part-*"))]


def script(name, text):
    Path(name).write_text(text + "\n")
    return f"-files {name}"


@pytest.fixture
def run(client):
    return lambda options, data=None: client.run(dag_of(options, data))


@pytest.fixture
def failure(run):
    def diagnostics(options, data):
        with pytest.raises(mc.DAGFailed) as raised:
            run(f"{ONE_ATTEMPT} {options}", data)
        assert not os.path.exists("out")
        return str(raised.value)

    return diagnostics


def words(count):
    choose = random.Random(1).choice
    vocabulary = [b"caf\xe9", "żółw".encode(), b"\xff\xfe", *(b"w%d" % n for n in range(50))]
    return b"".join(choose(vocabulary) + choose([b" ", b" ", b"\n"]) for _ in range(count))


@pytest.mark.parametrize("language", WORD_COUNTS)
def test_scripts_give_what_the_shell_pipeline_gives(run, language):
    for name, text in zip(("map", "reduce"), WORD_COUNTS[language], strict=True):
        script(name, text)
    run("-files map,reduce -cmdenv LC_ALL=C -mapper map -reducer ./reduce", words(3000) + b"\n")
    pipeline = "chmod +x map reduce; export LC_ALL=C; ./map < in | sort | ./reduce"
    assert parts() == [subprocess.check_output(pipeline, shell=True)]


def test_a_job_runs_in_every_mode(any_client):
    options = script("echo.sh", "cat") + " -mapper echo.sh -combiner cat -reducer cat"
    any_client.run(dag_of(options, b"b\t\x00\xff\r\na\nc\t1\t2"))
    assert parts() == [b"a\t\nb\t\x00\xff\nc\t1\t2\n"]


def test_keys_land_in_the_parts_where_hadoop_puts_them(run):
    # The hash of one byte is 31 + the byte, signed: 128, 129, 132 and 8.
    run("-mapper cat -numReduceTasks 4", b"a\t1\nb\t2\ne\t3\n\xe9\t4\n")
    assert parts() == [b"a\t1\ne\t3\n\xe9\t4\n", b"b\t2\n", b"", b""]


def test_a_map_only_job_keeps_the_order_and_has_a_part_per_split(run):
    run("-mapper cat -reducer NONE", b"d\t1\nc\t2\nb\t3\na\t4\n")
    assert parts() == [b"d\t1\nc\t2\nb\t3\n", b"a\t4\n"]


def test_secondary_sort_by_key_fields(run):
    run(
        "-D stream.map.output.field.separator=. -D stream.num.map.output.key.fields=2 "
        "-D map.output.key.field.separator=. -D mapreduce.partition.keypartitioner.options=-k1,1 "
        f"-D mapred.output.key.comparator.class={LIB}.KeyFieldBasedComparator "
        "-D 'mapreduce.partition.keycomparator.options=-k1,1 -k2,2nr' -D mapreduce.job.reduces=2 "
        "-D mapreduce.output.textoutputformat.separator='=>' "
        f"-partitioner {LIB}.KeyFieldBasedPartitioner -mapper cat -combiner cat -reducer cat",
        b"a.9.x\nb.1.y.z\nc.5\na.10.w\na.-3.v\nb.20.u\n",
    )
    assert parts() == [b"b.20=>u\nb.1=>y.z\n", b"a.10=>w\na.9=>x\na.-3=>v\nc.5=>\n"]


def test_a_combiner_shrinks_the_shuffle_and_changes_nothing(run):
    files = script("map", WORD_COUNTS["awk"][0]), script("sum", WORD_COUNTS["awk"][1])
    data = words(5000)
    result = run(f"{' '.join(files)} -mapper map -combiner sum -reducer sum", data)
    counted = result.counters["TaskCounter"]
    assert counted["COMBINE_INPUT_RECORDS"] == 5000
    assert counted["REDUCE_INPUT_RECORDS"] == 2 * 53
    every = data.split()
    assert parts() == [b"".join(b"%b\t%d\n" % (w, every.count(w)) for w in sorted(set(every)))]


def test_verify_finds_a_combiner_that_changes_keys():
    with pytest.raises(AssertionError, match="combiner"):
        verify(dag_of, "-combiner 'sed s/^/x/'", b"a\t1\n", runs=0)


def test_a_job_survives_faults(client):
    faults = [LoseOutput("map", 0), KillContainer("reduce", 0)]
    client.run(dag_of("-mapper cat -reducer cat", b"b\t1\na\t2\n"), faults=faults)
    assert parts() == [b"a\t2\nb\t1\n"]


def test_an_empty_folder_gives_an_empty_part(run):
    os.mkdir("in")
    run("-mapper cat -reducer 'wc -l'")
    assert parts() == [b""]


def test_the_aggregate_reducer(run):
    run("-mapper 'sed s/^/LongValueSum:/' -reducer aggregate", b"b\t1\na\t2\nb\t3\nb\t3\n")
    assert parts() == [b"a\t2\nb\t7\n"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (f"-inputformat {LIB}.NLineInputFormat", [b"0:a,1\t\n", b"5:b\t\n", b"7:c,2,3\t\n"]),
        ("-D stream.map.input.ignoreKey=false", [b"0:a,1\t\n5:b\t\n", b"7:c,2,3\t\n"]),
        (
            "-inputformat KeyValueTextInputFormat -D key.value.separator.in.input.line=,",
            [b"a:1\t\nb:\t\n", b"c:2,3\t\n"],
        ),
    ],
)
def test_input_formats_that_give_the_mapper_a_key(run, options, expected):
    run(f"{options} -mapper \"tr '\\t' :\" -reducer NONE", b"a,1\r\nb\nc,2,3\n")
    assert parts() == expected


def test_globs_hidden_files_gzip_and_lazy_output(run):
    os.mkdir("in")
    for name in ("in/_skipped", "a.txt", "b.txt", "c.txt"):
        Path(name).write_text(f"{name[0]}\t1\n")
    Path("in/z.gz").write_bytes(gzip.compress(b"z\t1\n"))
    run(
        "-D mapred.output.compress=true -lazyOutput -numReduceTasks 9 -input '{a,b}.t*,in/*' "
        "-D mapred.output.compression.codec=org.apache.hadoop.io.compress.GzipCodec"
    )
    assert list(map(gzip.decompress, parts())) == [b"z\t1\nz\t1\n", b"a\t1\n", b"b\t1\n"]


def test_files_archives_and_environment_reach_the_script(run):
    Path("note").write_text("noted")
    with tarfile.open("t.tgz", "w:gz") as archive:
        archive.add("note")
    with zipfile.ZipFile("z.jar", "w") as archive:
        archive.write("note", "deep/note")
    script(
        "show",
        "echo $(cat alias t/note z.jar/deep/note) $A $my_own $map_input_file $mapreduce_task_ismap "
        "$mapreduce_task_attempt_id $mapreduce_job_id; test -d $TMPDIR",
    )
    result = run(
        "-files show,note#alias -archives t.tgz#t,z.jar -Dmy.own=x=y -cmdenv 'A=b c' "
        "-mapper show -numReduceTasks 0",
        b"",
    )
    job = result.app_id.removeprefix("application_")
    facts = f"b c x=y file:{os.getcwd()}/in true attempt_{job}_m_000000_0 job_{job}"
    assert parts() == [f"notednotednoted {facts}\t\n".encode()]


def test_only_the_attempt_that_succeeds_adds_to_counters(run):
    files = script(
        "count",
        "cat; printf 'reporter:counter:G,n,2\\nreporter:counter:G,a,b,1\\nreporter:status:ok\\n"
        "reporter:counter:G,n,2\\nreporter:counter:G,n,-1' >&2\n"
        "case $mapreduce_task_attempt_id in *_0) exit 1; esac",
    )
    result = run(f"{files} -reducer count", b"a\t1\n")
    assert result.counters["G"] == {"n": 3}
    assert parts() == [b"a\t1\n"]


def test_floods_before_any_reading_cause_no_deadlock(run):
    flood = "head -c 30000000 /dev/zero >&2; yes 'k\tv' | head -n 1000000; cat"
    result = run(f"{script('flood', flood)} -mapper flood -reducer 'wc -l'", b"line\n" * 2_000_000)
    assert parts()[0].split() == [b"4000000"]
    assert sum(path.stat().st_size for path in Path(result.history_dir).rglob("stderr")) < 35e6


def test_more_data_than_memory_passes_through_a_small_container(run):
    files = script(
        "make", "awk 'BEGIN { while (i++ < 300000) printf \"%d\\t%0999d\\n\", i % 9, i }'"
    )
    memory = "-D mapreduce.map.memory.mb=256 -D mapreduce.reduce.memory.mb=256"
    run(f"{ONE_ATTEMPT} {memory} {files} -mapper make -combiner cat -reducer 'wc -l'", b"")
    assert parts()[0].split() == [b"300000"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"#!{sys.executable}\n{{}}['lost key']", ["exit code 1.", "KeyError: 'lost key'"]),
        ("#!/no/python\nprint()", ["exit code 127", "#!/no/python"]),
        ("#!/bin/sh\r\ncat\r", ["exit code 127", "LF line ends"]),
        ("echo bye >&2; head -n 1", ["exit code 0 before it had read all", "stderr:\nbye"]),
        ("echo reporter:status:busy >&2; kill -9 $$", ["exit code 137", "status: busy"]),
        ("sleep 600 & exit 3", ["exit code 3"]),
        ("cat; touch ${mapreduce_task_output_dir#file:}/side", ["put side in"]),
    ],
)
def test_a_failure_shows_the_scripts_own_error_and_its_split(failure, text, expected):
    message = failure(f"{script('bad', text)} -mapper bad", b"line\n" * 1_000_000)
    assert [part for part in [*expected, "/in, bytes "] if part not in message] == []


def test_a_missing_command_is_named(failure):
    assert "reduce.py is neither in the task's folder" in failure("-reducer reduce.py", b"a\n")


def test_a_script_that_stops_reading_and_stays_times_out(failure):
    options = "-D mapreduce.task.timeout=200 -mapper 'sleep 600'"
    assert "timed out" in failure(options, b"line\n" * 1_000_000)


def test_exit_codes_can_be_ignored_and_a_small_input_left_unread(run):
    options = "-D stream.non.zero.exit.is.failure=false -numReduceTasks 2"
    run(f"{options} -reducer 'sh -c \"echo x; exit 1\"'", b"a\n")
    # The second reducer has no input, so its output is dropped.
    assert parts() == [b"x\t\n", b""]


@pytest.mark.parametrize("end", ["DAG killed", "container killed", "node killed", "script ends"])
def test_no_process_outlives_its_task(cluster, client, end):
    here = os.getcwd()
    files = script(
        "stay",
        f"case $mapreduce_task_attempt_id in *_0) sleep 600 >/dev/null &\n"
        f"echo $PPID $$ $! > {here}/new; mv {here}/new {here}/pids; read line < {here}/go; esac",
    )
    os.mkfifo("go")
    handle = client.submit(dag_of(f"{files} -mapper stay -reducer NONE", b""))
    wait_until(Path("pids").exists)
    container, *children = (psutil.Process(int(pid)) for pid in Path("pids").read_text().split())
    if end == "DAG killed":
        handle.kill()
    elif end == "container killed":
        container.kill()
    elif end == "node killed":
        next(node for node in cluster.nodes if node.id in Path(container.cwd()).parts).kill()
    else:
        Path("go").write_text("\n")
    wait_until(lambda: not any(map(is_running, children)))
    assert handle.wait().state == ("KILLED" if end == "DAG killed" else "SUCCEEDED")


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("-mapper com.example.MyMapper", "com.example.MyMapper"),
        (f"-reducer {LIB}.LongSumReducer", "LongSumReducer"),
        ("-partitioner com.example.HashPartitioner", "com.example.HashPartitioner"),
        ("-inputformat SequenceFileInputFormat", "SequenceFileInputFormat"),
        (f"-outputformat {LIB}.MultipleTextOutputFormat", "MultipleTextOutputFormat"),
        ("-libjars a.jar", "-libjars"),
        ("-inputreader StreamXmlRecordReader", "-inputreader"),
        ("-io typedbytes", "typedbytes"),
        ("-D stream.map.output=rawbytes", "stream.map.output"),
        ("-D mapreduce.job.output.group.comparator.class=A", "group.comparator.class"),
        ("-D mapred.output.value.groupfn.class=A", "groupfn"),
        ("-D textinputformat.record.delimiter=x", "record.delimiter"),
        ("-D mapred.output.compress=true", "DefaultCodec"),
        ("-D mapreduce.map.memory.mb=lots", "mapreduce.map.memory.mb"),
        ("-numReduceTasks -2", "mapreduce.job.reduces"),
        ("-files in#../x", "plain file name"),
        ("-reducr cat", "-reducr"),
        ("-mapper python map.py", "map.py"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(options, named):
    with pytest.raises(mc.Refused, match=named):
        dag_of(options, b"")


def test_a_property_that_only_tunes_hadoop_is_warned_about():
    Path("job.xml").write_text(
        "<configuration><property><name>mapreduce.map.java.opts</name><value>-Xmx1g</value>"
        "</property><property><name>mapred.job.name</name><value>mine</value></property>"
        "</configuration>"
    )
    with pytest.warns(UserWarning, match="mapreduce.map.java.opts"):
        assert dag_of("-conf job.xml", b"").name == "mine"
