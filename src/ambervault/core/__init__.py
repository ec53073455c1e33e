"""Pure logic over small frozen types. Nothing here performs I/O."""
