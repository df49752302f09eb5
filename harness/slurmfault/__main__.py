from slurmfault._cli import main

raise SystemExit(main())
