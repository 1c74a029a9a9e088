"""Reach seats whose disks this machine cannot see, through their addresses and tokens."""
