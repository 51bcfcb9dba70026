from pagefleet.cli.app import main

main()
