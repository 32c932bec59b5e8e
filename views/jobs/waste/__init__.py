"""What finished jobs were given and did not use, what they lost, and what they should ask for."""
