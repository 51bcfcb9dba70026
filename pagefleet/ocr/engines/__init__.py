"""The engines that turn a page into blocks of text."""
