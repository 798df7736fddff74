"""Entry functions for containers. This file is shipped to them as the module `yarn_app`."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path


def idle(ctx):
    signal.pause()


def run_source(ctx):
    """Run the payload as Python, with `ctx` and a few modules at hand."""
    modules = (json, os, signal, subprocess, sys, threading, time)
    exec(ctx.payload, {"ctx": ctx, "Path": Path} | {module.__name__: module for module in modules})
