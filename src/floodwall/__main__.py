from floodwall.cli import main

main()
