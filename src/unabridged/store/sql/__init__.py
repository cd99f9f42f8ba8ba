"""What is the same in both databases: the statements that read and write sessions."""
