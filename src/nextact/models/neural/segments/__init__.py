"""What the methods that forecast a timeline share: its codec, base classes and decoding."""
