package xlsx

import (
	"encoding/xml"
	"strings"
	"text/template"
)

// A style is how a cell looks. It is an index into the cellXfs of stylesPart.
type style int

const (
	generalStyle style = iota
	// textStyle keeps a cell text even when it is edited.
	textStyle
	headingStyle
	// continuedStyle highlights text that goes on in other cells.
	continuedStyle
	dateStyle
	secondsStyle
	millisecondsStyle
	// firstDecimalStyle shows a whole number in full. Each that follows shows one more decimal place.
	firstDecimalStyle
)

// firstCustomFormat is the lowest ID of a number format that is not built into Excel.
const firstCustomFormat = 164

// numberFormats returns by ID, and so in order, the formats of the styles from dateStyle on.
func numberFormats() map[int]string {
	codes := []string{`yyyy\-mm\-dd`, `yyyy\-mm\-dd\ hh:mm:ss" UTC"`, `yyyy\-mm\-dd\ hh:mm:ss.000" UTC"`, "0"}
	for places := 1; places <= maxDecimalPlaces; places++ {
		codes = append(codes, "0."+strings.Repeat("0", places))
	}
	formats := map[int]string{}
	for i, code := range codes {
		formats[firstCustomFormat+i] = code
	}
	return formats
}

// An outline is what the parts need to know of a workbook.
type outline struct {
	// Sheets lists the sheets' numbers, from 1.
	Sheets []int
	// Formats has the code of each number format, by its ID.
	Formats map[int]string
}

func newOutline(sheets int) outline {
	o := outline{Formats: numberFormats()}
	for i := range sheets {
		o.Sheets = append(o.Sheets, i+1)
	}
	return o
}

// parts are the files of a workbook other than its sheets. They are written last, when the number of sheets is known.
// Each is named by its path, and is executed on an outline.
var parts = []*template.Template{
	newPart("xl/workbook.xml", workbookPart),
	newPart("xl/_rels/workbook.xml.rels", workbookLinksPart),
	newPart("xl/styles.xml", stylesPart),
	newPart("_rels/.rels", rootLinksPart),
	newPart("[Content_Types].xml", contentTypesPart),
}

func newPart(path, text string) *template.Template {
	return template.Must(template.New(path).Parse(xml.Header + text))
}

const (
	mainNamespace  = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
	linksNamespace = "http://schemas.openxmlformats.org/package/2006/relationships"
	linkTypes      = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
	partTypes      = "application/vnd.openxmlformats-officedocument.spreadsheetml"
)

// sheetStart freezes the first row.
const sheetStart = xml.Header + `<worksheet xmlns="` + mainNamespace + `"><sheetViews><sheetView workbookViewId="0">` +
	`<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/></sheetView></sheetViews>`

// The sheets do not take the table's name, since Excel refuses long names, and also "history".
const workbookPart = `<workbook xmlns="` + mainNamespace + `" xmlns:r="` + linkTypes + `">
<bookViews><workbookView/></bookViews>
<sheets>{{range .Sheets}}<sheet name="Rows{{if gt . 1}} {{.}}{{end}}" sheetId="{{.}}" r:id="sheet{{.}}"/>{{end}}</sheets>
</workbook>`

const workbookLinksPart = `<Relationships xmlns="` + linksNamespace + `">
{{range .Sheets}}<Relationship Id="sheet{{.}}" Type="` + linkTypes + `/worksheet" Target="worksheets/sheet{{.}}.xml"/>{{end}}
<Relationship Id="styles" Type="` + linkTypes + `/styles" Target="styles.xml"/>
</Relationships>`

// Excel reserves the first two fills.
const stylesPart = `<styleSheet xmlns="` + mainNamespace + `">
<numFmts count="{{len .Formats}}">{{range $id, $code := .Formats}}<numFmt numFmtId="{{$id}}" formatCode="{{html $code}}"/>{{end}}</numFmts>
<fonts count="2"><font><sz val="11"/><name val="Calibri"/></font><font><b/><sz val="11"/><name val="Calibri"/></font></fonts>
<fills count="3">
<fill><patternFill patternType="none"/></fill>
<fill><patternFill patternType="gray125"/></fill>
<fill><patternFill patternType="solid"><fgColor rgb="FFFFEB9C"/></patternFill></fill>
</fills>
<borders count="1"><border><left/><right/><top/><bottom/><diagonal/></border></borders>
<cellStyleXfs count="1"><xf numFmtId="0" fontId="0" fillId="0" borderId="0"/></cellStyleXfs>
<cellXfs>
<xf numFmtId="0" fontId="0" fillId="0" borderId="0" xfId="0"/>
<xf numFmtId="0" fontId="0" fillId="0" borderId="0" xfId="0" quotePrefix="1"/>
<xf numFmtId="0" fontId="1" fillId="0" borderId="0" xfId="0" quotePrefix="1" applyFont="1"/>
<xf numFmtId="0" fontId="0" fillId="2" borderId="0" xfId="0" quotePrefix="1" applyFill="1"/>
{{range $id, $code := .Formats}}<xf numFmtId="{{$id}}" fontId="0" fillId="0" borderId="0" xfId="0" applyNumberFormat="1"/>{{end}}
</cellXfs>
<cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles>
</styleSheet>`

const rootLinksPart = `<Relationships xmlns="` + linksNamespace + `">
<Relationship Id="workbook" Type="` + linkTypes + `/officeDocument" Target="xl/workbook.xml"/>
</Relationships>`

const contentTypesPart = `<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types">
<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>
<Default Extension="xml" ContentType="application/xml"/>
<Override PartName="/xl/workbook.xml" ContentType="` + partTypes + `.sheet.main+xml"/>
<Override PartName="/xl/styles.xml" ContentType="` + partTypes + `.styles+xml"/>
{{range .Sheets}}<Override PartName="/xl/worksheets/sheet{{.}}.xml" ContentType="` + partTypes + `.worksheet+xml"/>{{end}}
</Types>`
