from hmmdt.cli import main

main()
