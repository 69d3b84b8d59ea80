"""Checks the WinRM test endpoint itself. Run it with target/tools/windows/venv/bin/python."""

import sys
import unittest

if __name__ == "__main__":
    sys.dont_write_bytecode = True
    modules = sys.argv[1:] or ["interop", "refusals", "commands", "faults"]
    suite = unittest.defaultTestLoader.loadTestsFromNames(f"endpoint.checks.{m}" for m in modules)
    sys.exit(not unittest.TextTestRunner().run(suite).wasSuccessful())
