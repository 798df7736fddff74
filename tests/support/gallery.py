"""Jobs with one planted bug each. All give the expected answer in a plain local run."""

import os
import random
import time
from pathlib import Path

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


def unseeded_sample():
    def sample(ctx):
        ctx.output().write_all(sale for sale in ctx.input() if random.random() < 0.5)

    return two_steps("sample", SALES, sample, add)


def timestamps():
    def stamp(ctx):
        ctx.output().write_all((shop, time.time()) for shop, _ in ctx.input())

    return two_steps("timestamps", SALES, copy, stamp)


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
