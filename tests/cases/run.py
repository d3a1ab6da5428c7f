"""Runs one scenario of this directory: python3 -IS run.py MODULE.FUNCTION [ARGUMENT...]"""

import importlib
import os
import signal
import sys

sys.dont_write_bytecode = True
sys.path.insert(0, os.path.dirname(os.path.abspath(__file__)))
module, function = sys.argv[1].split('.')
# A scenario that hangs ends itself, before the test kills it at 150 seconds.
signal.alarm(140)
getattr(importlib.import_module(module), function)(*sys.argv[2:])
