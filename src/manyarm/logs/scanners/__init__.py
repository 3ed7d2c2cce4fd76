"""The compiled passes over the bytes of Vowpal Wabbit's and Yahoo's logs. They find, and never refuse."""
