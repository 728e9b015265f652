"""Flags that several commands share, and what they do to a repro."""

import argparse
import dataclasses
import math
import re
import sys
from typing import get_args

import msgspec

from repromatrix.catalog.catalogue import Catalogue
from repromatrix.catalog.fields import FieldError, check_extra_packages
from repromatrix.catalog.repro import Repro, Symptom


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON alone on standard output")


def add_selection(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--area", action="append", default=[], type=str.lower, help="only repros of this area"
    )
    parser.add_argument(
        "--symptom",
        action="append",
        default=[],
        type=str.lower,
        choices=get_args(Symptom),
        help="only repros with this symptom",
    )


def add_measuring(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--expect", type=_pattern, metavar="REGEX", help="count only a failure that matches")
    add("--repeat", type=count, metavar="N", help="runs for each cell (default: the repro's, or 1)")
    add("--timeout", type=_seconds, metavar="S", help="hang limit (default: the repro's, or 60)")
    add(
        "--with",
        action="append",
        default=[],
        dest="packages",
        type=_requirement,
        metavar="PACKAGE",
        help="a further package that the script needs",
    )
    add("--split-gpu", action="store_true", help="show the one NVIDIA card as several")


def adjusted(repro: Repro, args: argparse.Namespace) -> Repro:
    """The repro as the flags of `add_measuring` have it."""
    header = msgspec.structs.replace(
        repro.header,
        repeat=args.repeat or repro.header.repeat,
        timeout=args.timeout or repro.header.timeout,
    )
    dependencies = (*repro.dependencies, *args.packages)
    return dataclasses.replace(
        repro, header=header, dependencies=dependencies, expect=args.expect or ""
    )


def measuring_flags(args: argparse.Namespace) -> tuple[str, ...]:
    """The flags behind `adjusted`, as they would be typed again."""
    given = [("--expect", args.expect), ("--repeat", args.repeat), ("--timeout", args.timeout)]
    given += [("--with", package) for package in args.packages]
    return tuple(f"{flag}={value}" for flag, value in given if value)


def print_json(value: object) -> None:
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")


def report_broken(catalogue: Catalogue) -> None:
    for problem in catalogue.broken.values():
        print(f"repromatrix: left out {problem}", file=sys.stderr)


def count(text: str) -> int:
    if not (text.strip().isdecimal() and 1 <= int(text) <= 1000):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to 1000")
    return int(text)


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive number of seconds")
    return seconds


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except (re.error, RecursionError, OverflowError) as error:
        raise argparse.ArgumentTypeError(f"{text!r} is not a regular expression: {error}") from None
    return text


def _requirement(text: str) -> str:
    try:
        check_extra_packages((), [text])
    except FieldError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return text.strip()
