"""Reading one page: rendering, the engines, and the verdict."""
