from streamclust.cli import main

main()
