from unabridged.cli import main

main(prog_name="unabridged")
