from fem2relu.cli import main

main()
