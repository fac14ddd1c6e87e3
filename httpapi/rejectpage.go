package httpapi

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"net/http"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	"mergeq/service/inspect"
	"mergeq/table"
)

// rejectPart is how much of a page of rejects is held before it is sent.
const rejectPart = 64 << 10

// A partWriter gives each write to a client its own deadline.
type partWriter struct{ call *call }

func (p partWriter) Write(part []byte) (int, error) {
	if err := p.call.sendPart(part); err != nil {
		return 0, err
	}
	return len(part), nil
}

// sendRejects streams a page, since a write that is not JSON can grow sevenfold when it is spelled out.
// A bufio.Writer keeps its first error, so only the last step needs to look for one.
func sendRejects(c *call, page inspect.RejectPage) error {
	begin(c.w, http.StatusOK, jsonType)
	out := bufio.NewWriterSize(partWriter{c}, rejectPart)
	next := "null"
	if page.More {
		next = fmt.Sprintf(`"%d"`, page.Rejects[len(page.Rejects)-1].ID)
	}
	_, _ = fmt.Fprintf(out, `{"count":%d,"last_id":%d,"next":%s,"rejects":[`, page.Count, page.LastID, next)
	for i := range page.Rejects {
		if i > 0 {
			_ = out.WriteByte(',')
		}
		if err := writeReject(out, showRejects(page.Rejects[i : i+1])[0]); err != nil {
			return err
		}
	}
	_, _ = out.WriteString("]}\n")
	return out.Flush()
}

func writeReject(out *bufio.Writer, r reject) error {
	text, isText := r.Write.(string)
	if !isText {
		return json.MarshalWrite(out, r, replyOptions)
	}
	raw := r.WriteBase64
	r.Write, r.WriteBase64 = nil, nil
	rest, err := json.Marshal(r, replyOptions)
	if err != nil {
		return err
	}
	_, _ = out.WriteString(`{"write":"`)
	writeEscaped(out, text)
	if raw != nil {
		_, _ = out.WriteString(`","write_base64":"`)
		encoder := base64.NewEncoder(base64.StdEncoding, out)
		_, _ = encoder.Write(raw)
		_ = encoder.Close()
	}
	_, _ = out.WriteString(`",`)
	_, err = out.Write(rest[len("{"):])
	return err
}

// writeEscaped writes the inside of a JSON string, a part at a time.
func writeEscaped(out *bufio.Writer, text string) {
	var quoted []byte
	for text != "" {
		end := min(rejectPart, len(text))
		// A part takes in the rest of the character that it ends in.
		for extra := 1; extra < utf8.UTFMax && end < len(text) && !utf8.RuneStart(text[end]); extra++ {
			end++
		}
		quoted = table.AppendString(quoted[:0], text[:end])
		_, _ = out.Write(quoted[1 : len(quoted)-1])
		text = text[end:]
	}
}
