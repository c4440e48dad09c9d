"""Tests on real NFS and real control groups, in a guest kernel."""
