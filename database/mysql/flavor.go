package mysql

// A flavor holds what differs between MySQL and MariaDB.
type flavor struct {
	name    string
	mariaDB bool
	// binaryCollation compares utf8mb4 text by its code points, and heeds trailing spaces.
	binaryCollation string
}

var (
	mySQL   = &flavor{name: "MySQL", binaryCollation: "utf8mb4_0900_bin"}
	mariaDB = &flavor{name: "MariaDB", mariaDB: true, binaryCollation: "utf8mb4_nopad_bin"}
)
