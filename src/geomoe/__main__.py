from geomoe.cli import main

main()
