from gradparity.cli import main

main()
