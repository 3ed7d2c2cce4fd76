"""Results as tables and sentences, said once for the terminal, a notebook and a self-contained page."""
