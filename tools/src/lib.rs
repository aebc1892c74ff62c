//! The table of tools: all that berth knows about each program that people start.
