(* Asks a Specks guard station whether a part may go on. docs/guard-plc.md describes the registers.

   Call it at every scan. Hold Ask while the part is under the cameras, and drop it between parts.
   Move the part only while MayGo is TRUE.

   This block was never compiled for a real PLC. *)
FUNCTION_BLOCK AskSpecks
VAR_INPUT
    Ask : BOOL;
    Confirm : BOOL;                  (* A rising edge confirms the station's alarms. *)
    Product : UINT;                  (* This is 0 if the station file lists no products. *)
    PartId : ARRAY[0..31] OF BYTE;   (* The id ends at the first 0, and may be empty. *)
    Status : ARRAY[0..25] OF UINT;   (* Fill this from one read of inputs 0 to 25. *)
    Patience : TIME := T#1S;         (* This must be longer than the station's deadline_ms. *)
END_VAR
VAR_OUTPUT
    Command : ARRAY[0..18] OF UINT;  (* Send this in one write to holding 100 to 118. *)
    MayGo : BOOL;
    Stop : BOOL;                     (* This stays TRUE until Ask is dropped. *)
END_VAR
VAR RETAIN
    Number : UINT;
END_VAR
VAR
    Request : UINT;
    LastBeat : UINT;
    Silent : TON;
    Waiting : TON;
    HasPassed : BOOL;
    HasIdEnded : BOOL;
    IsAnswered : BOOL;
    IsEchoed : BOOL;
    Index : INT;
END_VAR

Silent(IN := Status[3] = LastBeat, PT := T#300MS);
LastBeat := Status[3];
Waiting(IN := Ask AND NOT HasPassed, PT := Patience);

IF NOT Ask THEN
    Request := 0;
    HasPassed := FALSE;
    Stop := FALSE;
END_IF;

(* The product and the id must not change while a request stands. *)
IF Request = 0 THEN
    Command[2] := Product;
    (* A string may keep old characters behind its end, and the station would refuse them. *)
    HasIdEnded := FALSE;
    FOR Index := 0 TO 15 DO
        Command[3 + Index] := 0;
        HasIdEnded := HasIdEnded OR PartId[2 * Index] = 0;
        IF NOT HasIdEnded THEN
            Command[3 + Index] := 256 * BYTE_TO_UINT(PartId[2 * Index]) + BYTE_TO_UINT(PartId[2 * Index + 1]);
        END_IF;
        HasIdEnded := HasIdEnded OR PartId[2 * Index + 1] = 0;
    END_FOR;
    IF Ask AND NOT Stop AND Status[4] = 1 AND Status[1] = 0 AND Status[9] = Product THEN
        Number := Number MOD 65535 + 1;
        Request := Number;
    END_IF;
END_IF;
Command[0] := Request;
Command[1] := BOOL_TO_UINT(Confirm);

IsAnswered := Request <> 0 AND Status[2] = Request AND Status[1] <> 0;
IsEchoed := Status[9] = Product;
FOR Index := 0 TO 15 DO
    IsEchoed := IsEchoed AND Status[10 + Index] = Command[3 + Index];
END_FOR;

IF Ask AND (Silent.Q OR Waiting.Q OR (IsAnswered AND (Status[1] <> 1 OR NOT IsEchoed))) THEN
    Stop := TRUE;
END_IF;
MayGo := IsAnswered AND Status[0] = 1 AND NOT Stop;
HasPassed := HasPassed OR MayGo;
END_FUNCTION_BLOCK
