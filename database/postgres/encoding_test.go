package postgres

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEscapeKeepsWhatTheEncodingHas(t *testing.T) {
	for e, want := range map[encoding]string{
		"UTF8":      `aяé😀`,
		"SQL_ASCII": `aяé😀`,
		"WIN1251":   `aя\u00e9\ud83d\ude00`,
		"LATIN1":    `a\u044fé\ud83d\ude00`,
		"EUC_JP":    `a\u044f\u00e9\ud83d\ude00`,
	} {
		assert.Equal(t, want, e.escape("aяé😀"), e)
	}
}
