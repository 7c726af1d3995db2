"""Everything that needs torch. guard.py explains how a patched model runs."""
