// Package stock sells a limited number of units exactly: never one too many, and none left over while buyers are refused.
//
// A buyer's order is first reserved, which holds its units for a while, and then confirmed or cancelled. A hold that is
// neither lapses by itself. Every call names its order, and is safe to repeat from any process.
//
// With a Store, such as that of package sqlstore, a sale is committed there before Confirm returns, and an item rebuilds
// itself after Redis has lost data. Without one, such an item stops selling until Resume.
package stock
