"""Jobs with one planted bug each. All give the expected answer in a plain local run."""

import importlib
import itertools
import os
import random
import socket
import sys
import time
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow.csv

import minicluster as mc

SALES = [(f"shop-{n * n % 11}", n % 7 + 1) for n in range(48)]
# One task reads so small a file, and one task never disagrees with itself.
TEXT = __file__
LINES = [" ".join(f"w{(n * k) % 23}" for k in range(1, 6)) for n in range(24)]


def two_steps(name, items, first, second, tasks=2, **edge):
    dag = mc.DAG(name)
    source = mc.TextSource(items) if items is TEXT else mc.ListSource(items)
    read = dag.vertex("read", first, tasks, sources={"in": source})
    fold = dag.vertex("fold", second, 2, sinks={"out": mc.CollectSink()})
    dag.edge(read, fold, mc.ScatterGather(**edge))
    return dag


def one_step(name, items, processor, tasks=1):
    dag = mc.DAG(name)
    source = mc.TextSource(items) if items is TEXT else mc.ListSource(items)
    dag.vertex("read", processor, tasks, sources={"in": source}, sinks={"out": mc.CollectSink()})
    return dag


def copy(ctx):
    ctx.output().write_all(ctx.input())


def tokenize(ctx):
    ctx.output().write_all((word, 1) for line in ctx.input() for word in line.split())


def add(ctx):
    ctx.output().write_all((key, sum(values)) for key, values in ctx.input())


SEEN = set()


def module_global():
    def first_sightings(ctx):
        for word in " ".join(ctx.input()).split():
            if word not in SEEN:
                SEEN.add(word)
                ctx.output().write(word, 1)

    return two_steps("module-global", TEXT, first_sightings, add, tasks=None)


class Numbering(mc.Processor):
    last = 0

    def run(self, ctx):
        for shop, _ in ctx.input():
            Numbering.last += 1
            ctx.output().write(shop, Numbering.last)


def class_attribute():
    return two_steps("class-attribute", SALES, copy, Numbering)


def global_in_a_single_task():
    return one_step("single-task", SALES, totals_so_far)


TOTALS = {}


def totals_so_far(ctx):
    for shop, amount in ctx.input():
        TOTALS[shop] = TOTALS.get(shop, 0) + amount
    ctx.output().write_all(TOTALS)


def class_list_of_an_instance():
    class Buffering(mc.Processor):  # It travels by value.
        held = []  # noqa: RUF012

        def run(self, ctx):
            self.held.extend(ctx.input())
            ctx.output().write_all(self.held)

    return one_step("class-list", SALES, Buffering())


def registry_as_a_channel():
    def running_total(ctx):
        totals = ctx.registry.get_or_create("totals", list)
        for shop, amounts in ctx.input():
            totals.append(sum(amounts))
            ctx.output().write(shop, sum(totals))

    return two_steps("registry", SALES, copy, running_total)


def hash_partitioner():
    def by_hash(word, n):
        return hash(word) % n

    return two_steps("hash-partitioner", TEXT, tokenize, add, tasks=None, partitioner=by_hash)


def round_robin():
    turns = itertools.count()

    def in_turn(word, n):
        return next(turns) % n

    return two_steps("round-robin", LINES, tokenize, add, 1, combiner="sum", partitioner=in_turn)


def batches_dealt_out():
    deal = mc.BatchPartitioner(lambda batch, n: np.arange(batch.num_rows) % n)
    return two_steps("dealt", LINES, tokenize, add, 1, combiner="sum", partitioner=deal)


def address_partitioner():
    def by_address(word, n):
        return id(word) % n

    return two_steps("address", LINES, tokenize, add, partitioner=by_address)


def order_of_a_set():
    def basket(ctx):
        for line in ctx.input():
            ctx.output().write("+".join(set(line.split())), 1)

    return two_steps("set-order", LINES, basket, add, tasks=1)


def mean_of_means():
    def mean(shop, amounts):
        amounts = list(amounts)
        return sum(amounts) / len(amounts)

    def means(ctx):
        ctx.output().write_all((shop, mean(shop, amounts)) for shop, amounts in ctx.input())

    return two_steps("mean", SALES, copy, means, combiner=mean)


def counting_combiner():
    def how_many(word, ones):
        return len(list(ones))

    return two_steps("counting-combiner", LINES, tokenize, add, combiner=how_many)


def key_changing_combiner():
    def as_in_hadoop(word, ones):
        return word.upper(), sum(ones)

    def add_renamed(ctx):
        for _, pairs in ctx.input():
            words, counts = zip(*pairs, strict=True)
            ctx.output().write(words[0], sum(counts))

    return two_steps("key-changing", LINES, tokenize, add_renamed, combiner=as_in_hadoop)


def first_value():
    def opening_sale(ctx):
        ctx.output().write_all((shop, next(amounts)) for shop, amounts in ctx.input())

    return two_steps("first-value", SALES, copy, opening_sale)


def floats_that_cancel():
    return two_steps("cancel", [("a", x) for x in (1e16, -1e16, 1.0, 1.0, 1.0)], copy, plus, 1)


def plus(ctx):
    for key, values in ctx.input():
        total = 0
        for value in values:
            total += value
        ctx.output().write(key, total)


def unseeded_sample():
    def sample(ctx):
        ctx.output().write_all(sale for sale in ctx.input() if random.random() < 0.5)

    return two_steps("sample", SALES, sample, add)


def timestamps():
    def stamp(ctx):
        ctx.output().write_all((shop, time.time()) for shop, _ in ctx.input())

    return two_steps("timestamps", SALES, copy, stamp)


def todays_date():
    def stamp(ctx):
        ctx.output().write_all((shop, date.today().year) for shop, _ in ctx.input())

    return one_step("today", SALES, stamp)


def host_name():
    def tag(ctx):
        ctx.output().write_all((shop, socket.gethostname()) for shop, _ in ctx.input())

    return one_step("host", SALES, tag)


def unshipped_file():
    Path("closed.txt").write_text("shop-1")

    def open_shops(ctx):
        closed = Path("closed.txt").read_text().split()
        ctx.output().write_all(sale for sale in ctx.input() if sale[0] not in closed)

    return two_steps("unshipped", SALES, open_shops, add)


def file_beside_the_code():
    path = Path(__file__).with_name("jobs.py")

    def known_words(ctx):
        known = path.read_text()
        ctx.output().write_all((line, line in known) for line in ctx.input())

    return two_steps("beside-the-code", LINES, known_words, add)


def file_read_by_arrow():
    path = Path(__file__).with_name("jobs.py")
    by_lines = pyarrow.csv.ParseOptions(delimiter="\t", quote_char=False)

    def look_up(ctx):
        ctx.output().write(len(pyarrow.csv.read_csv(path, parse_options=by_lines)))

    return one_step("arrow", SALES, look_up)


def module_found_by_its_path(name="jobs"):
    folder = os.path.dirname(__file__)

    def plug_in(ctx):
        sys.path.append(folder)
        ctx.output().write(importlib.import_module(name).__name__)

    return one_step("sys-path", SALES, plug_in)


def one_scratch_file():
    path = Path("scratch.txt").absolute()

    def through_a_file(ctx):
        path.write_text(" ".join(ctx.input()))
        ctx.output().write_all((word, 1) for word in path.read_text().split())

    return two_steps("scratch", LINES, through_a_file, add)


def total_handed_over_in_a_file():
    path = Path("total.txt").absolute()

    def note_total(ctx):
        sales = list(ctx.input())
        path.write_text(str(sum(amount for _, amount in sales)))
        ctx.output().write_all(sales)

    def shares(ctx):
        for shop, amounts in ctx.input():
            ctx.output().write(shop, sum(amounts) / int(path.read_text()))

    return two_steps("hand-over", SALES, note_total, shares, 1)


REJECTS = []


def rejects_kept_in_a_global():
    def accept(ctx):
        for shop, amount in ctx.input():
            if amount > 5:
                REJECTS.append(shop)
            else:
                ctx.output().write(shop, amount)

    return one_step("rejects", SALES, accept)


def rejects():
    return sorted(REJECTS)


def ledger():
    path = Path("ledger.txt").absolute()
    path.write_text("")

    def book(ctx):
        with path.open("a") as file:
            file.writelines(f"{amount}\n" for _, amount in ctx.input())
        ctx.output().write("booked")

    def balance(ctx):
        for key, _ in ctx.input():
            ctx.output().write(key, sum(map(int, path.read_text().split())))

    return two_steps("ledger", SALES, book, balance)


def attempt_in_the_output():
    def tag(ctx):
        ctx.output().write_all((f"{shop}-{ctx.attempt}", amount) for shop, amount in ctx.input())

    return two_steps("attempt", SALES, tag, add)


def a_key_per_batch():
    def add_each_batch(ctx):
        for batch in ctx.input().batches():
            totals = {}
            for row in batch.to_pylist():
                totals[row["key"]] = totals.get(row["key"], 0) + row["value"]
            ctx.output().write_all(totals.items())

    return two_steps("batches", SALES, copy, add_each_batch)


def whole_list_in_one_task():
    def distinct(ctx):
        ctx.output().write_all((shop, 1) for shop in sorted(dict(ctx.input())))

    return two_steps("one-task", SALES, distinct, add, tasks=None)


def header_skipped_by_every_task():
    def body(ctx):
        ctx.output().write_all((line, 1) for line in list(ctx.input())[1:])

    return one_step("header", TEXT, body, tasks=None)


SETTINGS = {"rate": 1}


def setting_made_at_run_time():
    SETTINGS["rate"] = 3
    return two_steps("setting", SALES, converted, add)


def converted(ctx):
    ctx.output().write_all((shop, amount * SETTINGS["rate"]) for shop, amount in ctx.input())


def variable_set_while_building():
    os.environ["GALLERY_RATE"] = "3"

    def convert(ctx):
        rate = int(os.environ.get("GALLERY_RATE", 1))
        ctx.output().write_all((shop, amount * rate) for shop, amount in ctx.input())

    return two_steps("variable", SALES, convert, add)
