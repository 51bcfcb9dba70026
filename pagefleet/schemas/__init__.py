"""The data that crosses a boundary: results, options, API bodies, events and the worker contract."""
