"""Turns files and data frames into tables and labels."""
