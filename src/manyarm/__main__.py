from manyarm.cli import main

main()
