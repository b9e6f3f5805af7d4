"""The console scripts: parse, call the library, print."""
