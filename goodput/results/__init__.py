"""What the commands return, and how it reads as text."""
